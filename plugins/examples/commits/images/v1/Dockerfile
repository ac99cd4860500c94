FROM debian:bookworm
RUN echo 'cents() { echo "$1c"; }' >/opt/money.sh
