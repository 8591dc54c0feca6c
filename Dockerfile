FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY usecases/web/agentic-bot usecases/web/agentic-bot
RUN python -m venv /opt/highway \
    && /opt/highway/bin/pip install --no-cache-dir -c constraints.txt '.[temporal]'

FROM python:3.13-slim
COPY --from=build /opt/highway /opt/highway
# The built-in model's runtime needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 highway \
    && install -d -o highway -m 700 /data /token
USER highway
WORKDIR /home/highway
ENV PATH=/opt/highway/bin:$PATH HWE_DATA_DIR=/data HF_HOME=/data/models
VOLUME /data
EXPOSE 7822
CMD ["hwe", "serve", "--host", "0.0.0.0"]
