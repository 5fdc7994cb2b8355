import java.util.HashMap;
import java.util.Map;

/** Adds the settings for SASL_SSL, if the environment asks for it. login.go has the variables. */
final class Login {
  static Map<String, Object> added(Map<String, Object> settings) {
    String mechanism = System.getenv("DRIVER_MECHANISM");
    if (mechanism == null) {
      return settings;
    }
    String module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
    Map<String, Object> all = new HashMap<>(settings);
    all.put("security.protocol", "SASL_SSL");
    all.put("sasl.mechanism", mechanism);
    all.put("sasl.jaas.config", "org.apache.kafka.common.security.%s required username=\"%s\" password=\"%s\";"
        .formatted(module, System.getenv("DRIVER_USER"), System.getenv("DRIVER_PASSWORD")));
    all.put("ssl.truststore.type", "PEM");
    all.put("ssl.truststore.location", System.getenv("DRIVER_CA_FILE"));
    return all;
  }
}
