#!/usr/bin/env bash
# Run a trial Apache Superset on 127.0.0.1:8088, with its state in a folder, until interrupted.
#
#   python3 -m venv superset-env && . superset-env/bin/activate
#   pip install apache-superset==6.1.0 psycopg2-binary rich cachetools flask-caching==2.3.1
#   SUPERSET_PASSWORD=... examples/clients/superset.sh FOLDER
set -euo pipefail
mkdir -p "$1"
cd "$1"
[ -f secret ] || (umask 077 && python -c 'import secrets; print(secrets.token_hex())' >secret)
SUPERSET_SECRET_KEY=$(cat secret)
export SUPERSET_HOME=$PWD SUPERSET_SECRET_KEY SCARF_ANALYTICS=false

superset db upgrade
superset fab create-admin --username admin --password "$SUPERSET_PASSWORD" \
    --firstname Superset --lastname Admin --email admin@example.com
superset init
exec gunicorn --bind 127.0.0.1:8088 --threads 8 --timeout 120 'superset.app:create_app()'
