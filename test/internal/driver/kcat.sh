# The driver for librdkafka, through kcat. driver.go has the protocol.
set -eu
mode=$1 broker=$2 topic=$3 codec_or_group=$4
shift 4

if [ -n "${DRIVER_MECHANISM-}" ]; then
  set -- "$@" security.protocol=SASL_SSL "sasl.mechanism=$DRIVER_MECHANISM" "sasl.username=$DRIVER_USER" \
    "sasl.password=$DRIVER_PASSWORD" "ssl.ca.location=$DRIVER_CA_FILE"
fi
for setting; do
  shift
  [ "$setting" = errors=report ] || set -- "$@" -X "$setting"
done

if [ "$mode" = produce ]; then
  exec kcat -P -b "$broker" -t "$topic" -K '\t' -X "compression.codec=$codec_or_group" "$@"
fi
# -E keeps kcat running while every broker is down, as on Apache Kafka.
if [ "$mode" = stream ]; then
  exec kcat -P -E -b "$broker" -t "$topic" -K '\t' "$@"
fi
exec kcat -b "$broker" -G "$codec_or_group" -E -u -f '%p\t%o\t%k\t%s\n' -X auto.offset.reset=earliest "$@" "$topic"
