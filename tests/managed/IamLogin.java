import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.*;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;

/** Stands in for MSK in a real broker: checks a token's AWS Signature Version 4 against one key. */
public class IamLogin implements AuthenticateCallbackHandler {
    record Login(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    private Map<String, ?> account;

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaas) {
        account = jaas.get(0).getOptions();
    }

    public void handle(Callback[] callbacks) {
        for (Callback each : callbacks) {
            if (each instanceof OAuthBearerValidatorCallback asked) {
                if (isSigned(asked.tokenValue())) {
                    long until = System.currentTimeMillis() + 900_000;
                    asked.token(new Login(asked.tokenValue(), Set.of(), until, "admin", null));
                } else {
                    asked.error("invalid_token", null, null);
                }
            }
        }
    }

    private boolean isSigned(String token) {
        try {
            URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), UTF_8));
            var query = new TreeMap<String, String>();
            for (String pair : url.getRawQuery().split("&")) {
                query.put(pair.split("=")[0], pair.split("=")[1]);
            }
            String signature = query.remove("X-Amz-Signature"), date = query.get("X-Amz-Date");
            query.remove("User-Agent");
            var signed = new StringJoiner("&");
            query.forEach((name, value) -> signed.add(name + "=" + value));
            String request = "GET\n/\n" + signed + "\nhost:" + url.getHost() + "\n\nhost\n" + sha256("");
            String scope = date.substring(0, 8) + "/" + account.get("region") + "/kafka-cluster/aws4_request";
            byte[] key = ("AWS4" + account.get("secret")).getBytes(UTF_8);
            for (String part : scope.split("/")) {
                key = hmac(key, part);
            }
            byte[] expected = hmac(key, "AWS4-HMAC-SHA256\n" + date + "\n" + scope + "\n" + sha256(request));
            return URLDecoder.decode(query.get("Action"), UTF_8).equals("kafka-cluster:Connect")
                    && HexFormat.of().formatHex(expected).equals(signature);
        } catch (GeneralSecurityException | RuntimeException unreadable) {
            return false;
        }
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    public void close() {}
}
