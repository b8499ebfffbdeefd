use super::*;

#[test]
fn every_subcommand_s_help_has_an_example() {
    for subcommand in subcommands() {
        let help = Scratch::new().ok(&format!("{subcommand} --help"));
        assert_has(
            help.split_once("\nExample").expect(&subcommand).1,
            &[&format!("ca-tool {subcommand} ")],
        );
    }
}

fn subcommands() -> Vec<String> {
    let help = Scratch::new().ok("--help");
    let lines = help.split_once("Commands:\n").unwrap().1.lines();
    let names: Vec<_> = lines
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .map(String::from)
        .collect();
    assert!(names.len() > 10, "{names:?}");
    names
}

#[test]
fn every_subcommand_has_a_man_page() {
    let scratch = Scratch::new();
    scratch.ok("man pages");
    for subcommand in subcommands() {
        assert_has(
            &scratch.read(&format!("pages/ca-tool-{subcommand}.1")),
            &[".TH"],
        );
    }
}
