use crate::fixtures::*;
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::Command,
};
use tempfile::TempDir;
use windlass_e2e::*;

fn document(folder: &Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(folder.join("shop.yaml")).unwrap()).unwrap()
}

#[test]
fn the_grants_are_said_and_are_added_to_what_the_operator_wrote() {
    let folder = TempDir::new().unwrap();
    let spec = json!({"limits": {"timeout": "5m"}, "grants": {"namespaces": ["mine"]}});
    let written = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "spec": spec});
    fs::write(folder.path().join("shop.yaml"), written.to_string()).unwrap();
    let mut command = import(chart("shop"), "Shop", folder.path());
    let said = command.args(["--child", "v1/Namespace", "--allow-namespace", "other"]).run().success();
    for words in
        ["create, patch, delete on clusterrolebindings.rbac", "on namespaces\n", "mine, other", "shop.crds.yaml"]
    {
        assert!(said.contains(words), "{said}");
    }
    let spec = &document(folder.path())["spec"];
    assert_eq!(
        (&spec["limits"], &spec["grants"]["namespaces"]),
        (&json!({"timeout": "5m"}), &json!(["mine", "other"]))
    );
}

/// Serves a folder's files on loopback, until the test binary ends.
fn serve(folder: &Path) -> String {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.to_owned());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let file = fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let (status, body) = file.map_or(("404 Not Found", vec![]), |body| ("200 OK", body));
            write!(stream, "HTTP/1.0 {status}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn a_chart_is_the_same_plugin_from_an_archive_a_repository_and_a_registry() {
    let home = TempDir::new().unwrap();
    let at_home = |mut command: Command, args: &[&str]| {
        for place in ["CACHE", "CONFIG", "DATA"] {
            command.env(format!("HELM_{place}_HOME"), home.path().join(place));
        }
        command.current_dir(&home).args(args).run()
    };
    let helm = |args: &[&str]| at_home(tool("helm"), args).success();
    let url = serve(home.path());
    helm(&["package", chart("shop").to_str().unwrap()]);
    helm(&["repo", "index", ".", "--url", &url]);
    helm(&["repo", "add", "mine", &url]);

    let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": "127.0.0.1:0"}});
    fs::write(home.path().join("registry.yml"), config.to_string()).unwrap();
    let registry = Process::spawn(debian_tool("docker-registry").arg("serve").arg(home.path().join("registry.yml")));
    let line = registry.wait_for_line("listening on 127.0.0.1:");
    let address = line.split_once("listening on ").unwrap().1.split(['"', ',']).next().unwrap();
    helm(&["push", "shop-1.0.0.tgz", &format!("oci://{address}/charts"), "--plain-http"]);

    let expected = fs::read(imported().join("shop.wasm")).unwrap();
    let reference = format!("oci://{address}/charts/shop");
    for source in
        [&["shop-1.0.0.tgz"][..], &["mine/shop"], &["shop", "--repo", &url], &[&reference, "--version", "1.0.0"]]
    {
        let folder = TempDir::new().unwrap();
        at_home(import(source[0], "Shop", folder.path()), &source[1..]).success();
        assert!(fs::read(folder.path().join("shop.wasm")).unwrap() == expected, "{source:?}");
    }
    let absent = at_home(import("mine/shop", "Shop", home.path()), &["--version", "2.0.0"]).failure(2);
    assert!(absent.contains("cannot import mine/shop: helm pull failed") && absent.contains("2.0.0"), "{absent}");
}

#[test]
fn a_chart_that_cannot_be_imported_leaves_no_file() {
    let (copy, folder) = (copy_of("ledger"), TempDir::new().unwrap());
    for (template, cause) in [
        ("{{ if }}", "ledger/templates/bad.yaml:1"),
        ("{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}", "bad.yaml:1 does not end"),
        ("{{ $x := `x` }}{{ range 99 }}{{ $x = cat $x $x }}{{ end }}", "more than 512 MiB"),
    ] {
        fs::write(copy.path().join("templates/bad.yaml"), template).unwrap();
        let error = import(copy.path(), "Ledger", folder.path()).run().failure(2);
        assert!(error.contains(cause), "{error}");
    }
    assert!(import("./nowhere", "Ledger", folder.path()).run().failure(2).contains("no such file or folder"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

fn render(folder: &Path, values: Value) -> Finished {
    let release = json!({"apiVersion": VERSION, "kind": "Ledger", "metadata": {"name": "a"}, "spec": values});
    windlass().arg("render").arg(folder.join("ledger.wasm")).args(["-f", "-"]).run_with_input(&release.to_string())
}

#[test]
fn a_service_accounts_token_gets_its_grant() {
    let (copy, folder) = (copy_of("ledger"), TempDir::new().unwrap());
    let token = "apiVersion: v1\nkind: Secret\nmetadata: {name: token}\ntype: kubernetes.io/service-account-token";
    fs::write(copy.path().join("templates/token.yaml"), token).unwrap();
    import(copy.path(), "Ledger", folder.path()).run().success();
    assert!(render(folder.path(), json!({})).success().contains("name: token"));
}

#[test]
fn the_sandbox_has_the_stack_to_explain_a_template_that_includes_itself() {
    let (copy, folder) = (copy_of("ledger"), TempDir::new().unwrap());
    let template =
        r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ if .Values.endless }}{{ include "a" . }}{{ end }}"#;
    fs::write(copy.path().join("templates/endless.yaml"), template).unwrap();
    import(copy.path(), "Ledger", folder.path()).run().success();
    let error = render(folder.path(), json!({"endless": true})).failure(1);
    assert!(error.contains("endless.yaml:1 does not end: it keeps including itself"), "{error}");
}
