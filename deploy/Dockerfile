# From the repository's root: docker build -f deploy/Dockerfile -t IMAGE .
FROM python:3.11-slim

# gpu or tpu. torch's wheels bring CUDA, and GKE supplies the driver.
ARG EXTRA=gpu
COPY pyproject.toml setup.py README.md LICENSE baselines/constraints.txt /source/
COPY src /source/src
COPY perf /source/perf
COPY fixtures /source/fixtures
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[$EXTRA]"

ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /tmp
ENTRYPOINT ["gcsperf", "run"]
