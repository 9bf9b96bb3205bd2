package shop;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

@SpringBootApplication
public class Shop {
    public static void main(String[] args) throws ReflectiveOperationException {
        listenOnLoopbackOnly();
        SpringApplication.run(Shop.class, args);
    }

    /** The arklet runs any caller's jar, and has no setting for its address. So this JVM's wildcard becomes loopback. */
    private static void listenOnLoopbackOnly() throws ReflectiveOperationException {
        var holderField = InetAddress.class.getDeclaredField("holder");
        holderField.setAccessible(true);
        var holder = holderField.get(new InetSocketAddress(0).getAddress());
        var address = holder.getClass().getDeclaredField("address");
        address.setAccessible(true);
        address.setInt(holder, 0x7f000001);
        if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
            throw new IllegalStateException("the arklet would listen on every interface");
        }
    }
}
