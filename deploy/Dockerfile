# From the repository's root: docker build -f deploy/Dockerfile -t serpdive-server .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/app uv sync --locked --no-dev --no-editable --compile-bytecode --no-cache

FROM python:3.11-slim-bookworm
RUN useradd --system --uid 10001 serpdive && install -d -o serpdive -m 700 /data
COPY --from=build /app /app
ENV PATH=/app/bin:$PATH SERPDIVE_DATA_DIR=/data
USER serpdive
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["serpdive"]
CMD ["serve", "--host", "0.0.0.0"]
