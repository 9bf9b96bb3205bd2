package orders;

import com.alipay.sofa.ark.api.ArkClient;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.core.io.DefaultResourceLoader;

/** Says when it starts and stops, so that the test need not take the arklet's word for it. */
@SpringBootApplication
public class Orders implements DisposableBean {
    private static final ClassLoader loader = Orders.class.getClassLoader();
    private final String version = ArkClient.getBizManagerService().getBizByClassLoader(loader).getBizVersion();

    public Orders() {
        if (version.equals("broken")) throw new IllegalStateException("no database");
        System.out.println("orders: start " + version);
    }

    public static void main(String[] args) {
        new SpringApplicationBuilder(Orders.class).resourceLoader(new DefaultResourceLoader(loader)).run(args);
    }

    @Override
    public void destroy() {
        System.out.println("orders: stop " + version);
    }
}
