FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /build
COPY requirements/build.txt requirements/runtime.txt requirements/
RUN python -m venv /build/tools \
    && /build/tools/bin/pip install --require-hashes -r requirements/build.txt \
    && python -m venv --without-pip /opt/dormouse \
    && /build/tools/bin/pip --python /opt/dormouse/bin/python install --require-hashes -r requirements/runtime.txt
COPY pyproject.toml README.md ./
COPY daemon daemon
COPY config/answers.toml config/assistant.toml config/community.toml config/digest.toml config/
RUN /build/tools/bin/python -m hatchling build --target wheel \
    && /build/tools/bin/pip --python /opt/dormouse/bin/python install --no-deps --no-index dist/*.whl
COPY deploy/run-or-wait.sh /opt/dormouse/bin/dormouse-run-or-wait

FROM python:3.11-slim-bookworm
COPY --from=build /opt/dormouse /opt/dormouse
RUN install -d -m 700 -o 10001 -g 10001 /data
ENV PATH=/opt/dormouse/bin:$PATH DORMOUSE_HOME=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m CMD ["dormouse", "health"]
ENTRYPOINT ["dormouse"]
CMD ["run"]
