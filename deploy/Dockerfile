FROM python:3.11-slim
COPY pyproject.toml README.md constraints.txt /source/
COPY behaviour_assets /source/behaviour_assets
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[celery]" \
    && useradd --create-home behaviour

USER behaviour
WORKDIR /home/behaviour
# `behaviour run` and `behaviour backfill` record in BEHAVIOUR_HOME/dagster, so that is the deployment's instance too.
ENV BEHAVIOUR_HOME=/home/behaviour DAGSTER_HOME=/home/behaviour/dagster PYTHONPATH=/home/behaviour
RUN mkdir dagster
COPY workspace.yaml deploy/dagster_celery_config.py ./
COPY deploy/dagster.yaml dagster/
