FROM debian:bookworm
RUN echo 'format_cents() { echo "$1c"; }' >/opt/money.sh
