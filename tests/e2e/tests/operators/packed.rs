use std::fs;
use windlass_e2e::stage::*;

#[test]
fn plugins_that_differ_in_packed_files_have_their_own_digests_and_one_compiled_component() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("files")).unwrap();
    let run = |args: &[&str]| {
        windlass().args(args).current_dir(&root).env("WINDLASS_CACHE_DIR", root.path().join("cache")).run()
    };
    let digests = ["one", "two"].map(|text| {
        fs::write(root.path().join("files/a.txt"), text).unwrap();
        run(&["pack", guest("myapp").to_str().unwrap(), "files", "-o", "packed.wasm"]).success();
        let summary = run(&["inspect", "packed.wasm", "-o", "json"]).json();
        assert_eq!((&summary["packed"], &summary["contract"]), (&json!(["a.txt"]), &json!("1.0.0")));
        summary["digest"].clone()
    });
    assert_ne!(digests[0], digests[1]);
    assert_eq!(fs::read_dir(root.path().join("cache/compiled")).unwrap().count(), 1);
    assert!(run(&["pack", "files/a.txt", "files", "-o", "out.wasm"]).failure(2).contains("not a WebAssembly file"));
}

#[test]
fn a_component_for_a_later_contract_is_refused_by_the_name_of_what_it_needs() {
    let (root, mut wasm) = (tempfile::tempdir().unwrap(), fs::read(guest("conformance")).unwrap());
    let (known, later) = (b"windlass:plugin/discovery@1.1.0", b"windlass:plugin/teleports@1.9.0");
    let places: Vec<_> =
        wasm.windows(known.len()).enumerate().filter(|(_, found)| found == known).map(|(at, _)| at).collect();
    places.iter().for_each(|at| wasm[*at..at + later.len()].copy_from_slice(later));
    fs::write(root.path().join("later.wasm"), wasm).unwrap();
    let error = windlass().args(["inspect", "later.wasm"]).current_dir(&root).run().failure(2);
    assert!(error.contains("windlass:plugin/teleports@1.9.0") && error.contains("@1.1.0 world"), "{error}");
}
