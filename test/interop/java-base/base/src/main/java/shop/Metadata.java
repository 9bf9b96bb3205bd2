package shop;

import com.alipay.sofa.koupleless.arklet.core.common.model.BaseMetadata;
import com.alipay.sofa.koupleless.arklet.core.hook.base.BaseMetadataHook;

/** Lets two bases share a host. The interface differs between releases, so this has the methods of both. */
public class Metadata implements BaseMetadataHook {
    public String getIdentity() { return System.getProperty("shop.identity"); }
    public String getClusterName() { return getIdentity(); }
    public String getRuntimeEnv() { return System.getProperty("shop.env"); }
    public String getName() { return "shop"; }
    public String getVersion() { return "1.0.0"; }
    public String getLocalIP() { return "127.0.0.1"; }
    public String getLocalHostName() { return "localhost"; }

    public BaseMetadata getBaseMetadata() {
        return BaseMetadata.builder().name(getName()).version(getVersion()).build();
    }
}
