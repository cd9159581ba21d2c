ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.lock ./
RUN python -m venv /opt/qosgate && /opt/qosgate/bin/pip install --no-deps --requirement requirements.lock
COPY pyproject.toml README.md ./
COPY app app
RUN /opt/qosgate/bin/pip install --no-deps . && /opt/qosgate/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
# pip has compiled the packages. The official image ships its standard library without bytecode, which a
# read-only root filesystem could never cache.
RUN python -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), rx=re.compile('/tests?/'), quiet=2)"
COPY --from=build /opt/qosgate /opt/qosgate
ENV PATH=/opt/qosgate/bin:$PATH
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["qosgate"]
CMD ["--help"]
