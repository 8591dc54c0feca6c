# The chat app alone, for an engine that runs elsewhere. Set API_URL and API_TOKEN first.
name: agentic-bot

services:
  app:
    build: .
    init: true
    restart: unless-stopped
    environment:
      API_URL:
      API_TOKEN:
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:7823:7823"]
