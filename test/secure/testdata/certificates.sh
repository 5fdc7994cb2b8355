# Makes certificates in the current directory, with the tools that users have. With the argument java, also Java's stores.
set -eu
new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}"; }
issue() { new "$1" -CA "$2.pem" -CAkey "$2.key" -addext basicConstraints=critical,CA:FALSE "${@:3}"; }
keytool() { command keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"; }

new ca
new other-ca
issue broker ca -addext subjectAltName=IP:127.0.0.1
issue client ca
issue stranger other-ca
cat broker.key broker.pem > broker-store.pem
[[ ${1-} == java ]] || exit 0

openssl pkcs8 -topk8 -v2 aes256 -in client.key -out encrypted.key -passout pass:key-s3cret
openssl pkcs12 -export -in client.pem -inkey client.key -name client -out client.p12 -passout pass:store-s3cret
keytool -importkeystore -srckeystore client.p12 -srcstorepass store-s3cret -srcalias client \
  -destkeystore client.jks -deststoretype JKS -deststorepass store-s3cret -destkeypass key-s3cret
keytool -importcert -file ca.pem -keystore trust.jks -storetype JKS -storepass trust-s3cret
# Whatever the file is called, keytool writes PKCS#12 unless told otherwise.
keytool -importcert -file ca.pem -keystore trust-p12.jks -storepass trust-s3cret
# Guides often put the authority into the key store, and use that file for both.
cp client.p12 both.p12
keytool -importcert -file ca.pem -alias a-root -keystore both.p12 -storepass store-s3cret
