# From the repository's root: docker build -f infra/Dockerfile -t tasktrail .

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
    && python -m venv /opt/tasktrail \
    && /opt/tasktrail/bin/pip install --no-cache-dir --constraint infra/requirements.lock \
        "$(echo /wheel/tasktrail-*.whl)[agent,otel]"

FROM python:3.11-slim-bookworm
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home tasktrail \
    && install -d -o tasktrail -g tasktrail /app /keys /heads
COPY --from=build /opt/tasktrail /opt/tasktrail
ENV PATH=/opt/tasktrail/bin:$PATH
USER 10001:10001
WORKDIR /app
ENTRYPOINT ["tasktrail"]
CMD ["--help"]
