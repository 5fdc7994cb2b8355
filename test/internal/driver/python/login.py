"""The settings for SASL_SSL, if the environment asks for it. login.go has the variables."""

import os


def _settings(protocol: str, mechanism: str, user: str, password: str, ca_file: str) -> dict[str, str]:
    if "DRIVER_MECHANISM" not in os.environ:
        return {}
    variables = {mechanism: "DRIVER_MECHANISM", user: "DRIVER_USER", password: "DRIVER_PASSWORD", ca_file: "DRIVER_CA_FILE"}
    return {protocol: "SASL_SSL", **{name: os.environ[variable] for name, variable in variables.items()}}


KAFKA_PYTHON = _settings("security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password", "ssl_cafile")
LIBRDKAFKA = _settings("security.protocol", "sasl.mechanism", "sasl.username", "sasl.password", "ssl.ca.location")
