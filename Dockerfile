FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/perdure
RUN python -m pip --python /opt/perdure/bin/python install --constraint constraints.txt ".[all]"
RUN /opt/perdure/bin/hf download intfloat/e5-small-v2 tokenizer.json config.json model.safetensors \
    --revision ffb93f3bd4047442299a41ebb6fa998a38507c52 --local-dir /opt/models/e5-small-v2
RUN /opt/perdure/bin/hf download cross-encoder/ms-marco-MiniLM-L6-v2 tokenizer.json config.json model.safetensors \
    --revision 233902d25c440f23af6f7d6e94d2946bac0bee0a --local-dir /opt/models/ms-marco-MiniLM-L6-v2
RUN /opt/perdure/bin/hf download Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model_quantized.onnx \
    --revision 751bff37182d3f1213fa05d7196b954e230abad9 --local-dir /opt/models/all-MiniLM-L6-v2
RUN rm -rf /opt/models/*/.cache

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /var/lib/perdure --no-create-home perdure \
    && install -d -o perdure -g perdure /var/lib/perdure
COPY --from=build /opt/models /opt/models
COPY --from=build /opt/perdure /opt/perdure
ENV PATH=/opt/perdure/bin:$PATH \
    PERDURE_HOME=/var/lib/perdure \
    PERDURE_EMBEDDING_MODEL=/opt/models \
    PERDURE_LOG_FORMAT=json \
    HF_HUB_OFFLINE=1 \
    NAT_TELEMETRY_ENABLED=false \
    PYTHONUNBUFFERED=1
# A number, because Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
WORKDIR /var/lib/perdure
ENTRYPOINT ["perdure"]
CMD ["--help"]
