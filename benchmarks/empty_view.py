"""An empty async django-ninja view with no middleware, on the gateway's own ASGI server: the unit of `overhead`."""

import django
from django.conf import settings

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
django.setup()

from django.core.asgi import get_asgi_application  # noqa: E402
from django.urls import path  # noqa: E402
from ninja import NinjaAPI  # noqa: E402

api = NinjaAPI()


@api.post("/search")
async def search(request):
    return {}


urlpatterns = [path("v1/", api.urls)]
application = get_asgi_application()
