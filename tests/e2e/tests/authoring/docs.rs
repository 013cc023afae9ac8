//! The pages that promise what commands do.

use std::fs;
use std::process::Command;
use windlass_e2e::*;

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Its `sh` blocks run as one script, and print the lines of its other blocks in order.
#[test]
fn the_tutorial_works_as_written() {
    let (tutorial, dir) = (page("tutorial.md"), tempfile::tempdir().unwrap());
    let bin = dir.path().join("bin");
    fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(windlass_bin(), bin.join("windlass")).unwrap();
    let script: String = blocks(&tutorial).filter(|(language, _)| *language == "sh").map(|(_, text)| text).collect();
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("trap 'echo \"failed: $BASH_COMMAND\"' ERR\n{script}")]).current_dir(dir.path());
    shell.envs(windlass().get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));

    let session = Process::spawn(&mut shell);

    eventually_within(DEADLINE * 4, "the tutorial to end", || session.exit_status());
    let output = session.output();
    let failed: Vec<_> = output.lines().filter(|line| line.starts_with("failed: ")).collect();
    assert_eq!(failed, ["failed: windlass test"], "only the test that shows a diff fails");
    let mut printed = output.lines().map(squeezed);
    let promised = blocks(&tutorial).filter(|(language, _)| ["yaml", "text"].contains(language));
    for line in promised.flat_map(|(_, text)| text.lines()).filter(|line| line.trim() != "...") {
        assert!(printed.any(|found| found == squeezed(line)), "{line:?} was not printed");
    }
    let source = fs::read_to_string(dir.path().join("greeter/main.go")).unwrap().replace("Ahoy", "Hello");
    assert!(blocks(&tutorial).filter(|(language, _)| *language == "go").all(|(_, text)| source.contains(text)));
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let reference = page("cli.md");
    let help = |args: &[&str]| windlass().args(args).arg("--help").run().success();
    let overview = help(&[]);
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(commands.contains(&"render"));
    let section = |title: &str| reference.split("\n## ").find(|section| section.starts_with(title)).unwrap_or_default();
    for command in commands {
        let own = section(&format!("{command}\n"));
        assert!(own.contains(&format!("windlass {command}")), "docs/cli.md has no section for {command}");
        let text = help(&[command]);
        let flags = text.lines().filter(|line| line.trim_start().starts_with('-'));
        for flag in flags.filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--"))) {
            let documented = flag == "--help" || own.contains(flag) || section("Shared flags").contains(flag);
            assert!(documented, "docs/cli.md lacks {command} {flag}");
        }
    }
}
