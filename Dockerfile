# sayso with the extra `all`. Mount your project at /project, or copy it there.
FROM python:3.11-slim AS build
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/sayso \
    && /opt/sayso/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]"

FROM python:3.11-slim
COPY --from=build /opt/sayso /opt/sayso
RUN useradd --uid 10001 --create-home sayso && install -d -o sayso /project
ENV PATH=/opt/sayso/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /project
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["sayso"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
