FROM python:3.15-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md zensical.toml ./
COPY docs docs
COPY tools tools
COPY engine engine
COPY worker worker
COPY service service
COPY examples examples
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 10001 directsem

USER directsem
WORKDIR /home/directsem
EXPOSE 8000
CMD ["directsem", "api", "--host", "0.0.0.0"]
