package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.util.HexFormat;
import java.util.List;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** An actor's key, from its token: KIND:NAME:NUMBER:SECRET. */
record Key(String id, byte[] secret) {
  static Key parse(String token) {
    int last = token.lastIndexOf(':');
    return new Key(token.substring(0, last), HexFormat.of().parseHex(token.substring(last + 1)));
  }

  String actor() {
    return id.substring(0, id.lastIndexOf(':'));
  }

  /** The value of a command's remit-signature header. */
  byte[] sign(String namespace, byte[] command) throws GeneralSecurityException {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(secret, "HmacSHA256"));
    for (byte[] part : List.of("remit.command".getBytes(UTF_8), namespace.getBytes(UTF_8), command)) {
      mac.update(ByteBuffer.allocate(4).putInt(part.length).array());
      mac.update(part);
    }
    return ("hmac-sha256 " + id + " " + HexFormat.of().formatHex(mac.doFinal())).getBytes(UTF_8);
  }
}
