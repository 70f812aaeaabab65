# A later build of Retinue, to upgrade to and roll back from: it has one more migration.
ARG IMAGE=localhost/retinue:0.1.0
FROM ${IMAGE}
USER root
COPY sessions_next.py /src/
RUN cp /src/sessions_next.py /opt/retinue/lib/python3*/site-packages/retinue/sessions/migrations/
USER 10001:10001
