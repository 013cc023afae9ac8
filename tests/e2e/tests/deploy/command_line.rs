//! Shell completions, and flags that are refused before anything starts.

use std::process::Command;
use windlass_e2e::*;

#[test]
fn bash_completes_commands_and_flags() {
    let script = windlass().args(["completions", "bash"]).run().success();
    let complete = |words: &[&str]| {
        let driver = r#"source /dev/stdin; COMP_WORDS=(windlass "$@"); COMP_CWORD=$#
            _windlass windlass "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}""#;
        Command::new("bash").args(["-c", driver, "bash"]).args(words).run_with_input(&script).success()
    };
    assert_eq!(complete(&["pu"]), "push\n");
    assert_eq!(complete(&["run", "--plugin-r"]), "--plugin-resources\n");
    assert_eq!(complete(&["run", "--log-format", "j"]), "json\n");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(windlass().args(["completions", shell]).run().success().contains("plugin-resources"), "{shell}");
    }
}

#[test]
fn run_needs_a_source_and_a_key_that_it_will_use() {
    let refusal = |args: &[&str]| windlass().args(["run", "--admin-addr=127.0.0.1:0"]).args(args).run().failure(2);
    assert!(refusal(&[]).contains("--plugins"));
    assert!(refusal(&["--plugins=.", "--trusted-key=cosign.pub"]).contains("--plugin-resources"));
    assert!(refusal(&["--plugin-resources", "--trusted-key=/dev/null"]).contains("not an ECDSA P-256 public key"));
}
