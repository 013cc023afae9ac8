use crate::tunnel::{Protocol, Tunnel};
use crate::*;

/// Only the proxy can reach this name.
fn behind(proxy_url: String) -> Value {
    json!({"server": "https://api.cluster.test:6443", "tls-server-name": "localhost", "proxy-url": proxy_url})
}

#[test]
fn many_watches_share_few_connections_and_no_write_waits_for_one_or_is_lost_to_a_goaway() {
    let namespaces: Vec<_> = (0..40).map(|_| cluster().namespace("many")).collect();
    let (tunnel, address) = Tunnel::start(Protocol::Socks5);
    let host = namespaces.iter().fold(cluster().host(), |host, ns| host.namespace(&ns.name));
    let host = host.plugin("myapp").kubeconfig_cluster(behind(format!("socks5://{address}"))).start();
    let watches = host.metrics().sum("windlass_watches", &[]) as usize;
    assert!(watches >= 6 * STREAMS_PER_CONNECTION, "{watches}");
    assert!(tunnel.connections() < watches / 4, "{} for {watches} watches", tunnel.connections());

    namespaces.iter().for_each(|ns| ["a", "b"].iter().for_each(|name| create_myapp(ns, name)));
    namespaces.iter().for_each(|ns| ["a", "b"].iter().for_each(|name| wait_until_served(ns, name)));

    assert_eq!(failed_writes(&host), 0.0);
    assert_eq!(tunnel.greetings.lock()[0], "api.cluster.test:6443");
}

#[test]
fn a_dead_connection_is_noticed_by_its_ping() {
    let (ns, (tunnel, address)) = (cluster().namespace("dead"), Tunnel::start(Protocol::Socks5));
    let host = ns.host().plugin("myapp").arg("--watch-idle-timeout=1h");
    let host = host.kubeconfig_cluster(behind(format!("socks5://ann:p%40ss@{address}"))).start();
    serve(&ns, "before");

    tunnel.lose_open_connections();
    serve(&ns, "after");

    host.wait_for_log("a connection to the API server is dead");
    assert_eq!(tunnel.greetings.lock()[0], "ann:p@ss@api.cluster.test:6443");
}

#[test]
fn http1_through_a_proxy_takes_a_connection_for_each_watch() {
    let (ns, (tunnel, address)) = (cluster().namespace("http1"), Tunnel::start(Protocol::Connect));
    let host = ns.host().plugin("myapp").env("DISABLE_HTTP2", "1");
    let host = host.kubeconfig_cluster(behind(format!("http://ann:p%40ss@{address}"))).start();

    serve(&ns, "a");

    assert!(tunnel.connections() > host.metrics().sum("windlass_watches", &[]) as usize);
    let greeting = tunnel.greetings.lock()[0].clone();
    assert!(
        greeting.starts_with("CONNECT api.cluster.test:6443 ") && greeting.contains("Basic YW5uOnBAc3M="),
        "{greeting}"
    );
}
