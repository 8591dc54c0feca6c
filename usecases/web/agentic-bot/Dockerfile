FROM python:3.13-slim
WORKDIR /source
COPY pyproject.toml ./
COPY agentic_bot agentic_bot
COPY workflows workflows
# The same id as in the engine's image, so that the two can share a token's file.
RUN pip install --no-cache-dir . && useradd --uid 10001 highway
USER highway
WORKDIR /
EXPOSE 7823
CMD ["agentic-bot", "--host", "0.0.0.0"]
