use_default_settings: true
search:
  formats: [html, json]
server:
  limiter: false # only the gateway can reach it
