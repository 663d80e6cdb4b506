# podman build --target control-plane -t REGISTRY/mindxtrain:control-plane .   (or: training, serving)

ARG PYTHON_IMAGE=docker.io/library/python:3.11.14-slim-bookworm
# It brings ROCm, PyTorch for ROCm and vLLM.
ARG VLLM_IMAGE=docker.io/vllm/vllm-openai-rocm:v0.35.0

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

# Dagster's webserver, daemon and code server, and every stage that needs no GPU.
FROM ${PYTHON_IMAGE} AS control-plane
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/requirements.txt --index-url "${TORCH_INDEX}" --no-deps torch
RUN --mount=type=bind,from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --constraint /tmp/requirements.txt "$(echo /wheel/*.whl)[kubernetes]" \
    && useradd --uid 1000 --create-home mindxtrain
USER 1000
CMD ["mindxtrain", "--help"]

# The stages that run in GPU pods, and the champion's server. vLLM pins its own Transformers, so mindxtrain has an
# environment of its own, which borrows only PyTorch.
FROM ${VLLM_IMAGE} AS training
COPY requirements.txt scripts/install_beside.py /tmp/
RUN --mount=type=bind,from=wheel,source=/wheel,target=/wheel \
    ln -s "$(command -v vllm)" /opt/vllm \
    && python3 /tmp/install_beside.py /opt/mindxtrain /tmp/requirements.txt "$(echo /wheel/*.whl)[bnb]" \
    && /opt/mindxtrain/bin/python -c "import torch, trl; assert torch.version.hip, 'PyTorch is not the ROCm build'" \
    && (id 1000 || useradd --uid 1000 --create-home mindxtrain)
ENV PATH=/opt/mindxtrain/bin:$PATH MINDXTRAIN_VLLM=/opt/vllm HOME=/tmp USER=mindxtrain
USER 1000
ENTRYPOINT []
CMD ["mindxtrain", "doctor"]

# vLLM alone, on a generation's quantized/ folder or a whole model:
# podman run -e MINDXTRAIN_SERVE_KEY ... IMAGE /models/FOLDER. Without the key it answers nobody outside.
FROM ${VLLM_IMAGE} AS serving
ENV VLLM_NO_USAGE_STATS=1 VLLM_DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1
COPY mindxtrain_assets/clients/guard/mindxtrain_guard.py /opt/guard/
ENV PYTHONPATH=/opt/guard MINDXTRAIN_GUARD_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["sh", "-c", "exec vllm serve \"$@\" --middleware mindxtrain_guard.Guard", "vllm"]
