use serde_json::json;

use super::*;

fn bridge() -> Entry {
    serde_json::from_value(json!({"command": "b", "args": ["mcp", "u"]})).unwrap()
}

/// Sets the server `x` under the key `s`.
fn set(syntax: Syntax, text: &str, new: Option<Entry>) -> Result<String, Error> {
    let old = parse(syntax, text)?.get("s").and_then(|table| table.get("x")?.as_object()).cloned();
    let slot = Slot { table: vec!["s".into()], name: "x".into() };
    apply(syntax, text, &[Edit { slot, old, new }])
}

#[test]
fn adding_and_removing_gives_back_the_same_bytes() {
    let jsonc = "// top\n{\n\t\"z\": 1.0e3, // z\n\t\"s\": {\n\t\t/* a */\n\
        \t\t\"a\": {}, // after\n\t},\n}\n";
    let json = "{\n    \"s\": {\n        \"a\": {\"n\": 12345678901234567890123, \
        \"t\": \"\\u00e9\"}\n    }\n}";
    let toml = "# top\nz = 1_000 # z\n\n[s.a]\nt = '''\nline\n'''\n\n[other]\nk = 1\n# end\n";
    let unended = "[s.a]\nk = 1";
    for (syntax, text) in [
        (Syntax::Jsonc, jsonc),
        (Syntax::Json, json),
        (Syntax::Toml, toml),
        (Syntax::Toml, "s = { a = { k = 1 } }\n"),
        (Syntax::Toml, "s.a.k = 1\n"),
    ] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let added = set(syntax, &text, Some(bridge())).unwrap();
            assert_eq!(parse(syntax, &added).unwrap()["s"]["x"]["command"], "b");
            if text.contains('\r') {
                assert_eq!(added.matches('\n').count(), added.matches("\r\n").count(), "{added:?}");
            }
            assert_eq!(set(syntax, &added, None).unwrap(), text, "after {added}");
        }
    }
    let added = set(Syntax::Toml, unended, Some(bridge())).unwrap();
    assert_eq!(added, "[s.a]\nk = 1\n\n[s.x]\ncommand = \"b\"\nargs = [\"mcp\", \"u\"]");
    assert_eq!(set(Syntax::Toml, &added, None).unwrap(), unended);
}

#[test]
fn mixed_line_ends_stay_on_lines_that_are_not_edited() {
    let added = set(Syntax::Toml, "a = 1\r\nb = 2\nc = 3\n", Some(bridge())).unwrap();
    assert!(added.starts_with("a = 1\r\nb = 2\nc = 3\n\n[s.x]\n"), "{added:?}");
}

#[test]
fn an_empty_file_and_one_of_comments_get_a_table() {
    for (syntax, text) in [
        (Syntax::Json, ""),
        (Syntax::Json, " \n"),
        (Syntax::Jsonc, "// mine"),
        (Syntax::Toml, ""),
        (Syntax::Toml, "# mine"),
    ] {
        let added = set(syntax, text, Some(bridge())).unwrap();
        assert!(added.contains(text.trim()), "{added}");
        assert_eq!(parse(syntax, &added).unwrap()["s"]["x"], Value::from(bridge()));
    }
}

#[test]
fn comments_around_a_removed_entry_stay() {
    let jsonc = "{\"s\": {\n  // \"old\": {},\n  \"x\": {},\n  // about y\n  \"y\": {}\n}}";
    assert_eq!(
        set(Syntax::Jsonc, jsonc, None).unwrap(),
        "{\"s\": {\n  // \"old\": {},\n  // about y\n  \"y\": {}\n}}"
    );
    let toml = "k = 1\n# [s.old]\n[s.x]\nk = 1\n[s.x.env]\nk = 1\n";
    assert_eq!(set(Syntax::Toml, toml, None).unwrap(), "k = 1\n# [s.old]\n");
    let followed = format!("{toml}# about y\n[s.y]\n");
    assert_eq!(set(Syntax::Toml, &followed, None).unwrap(), "k = 1\n# [s.old]\n# about y\n[s.y]\n");
}

#[test]
fn comments_inside_a_rewritten_entry_stay() {
    let jsonc = r#"{"s": {"x": {
  // one
  "url": "u", // two
  // three
  "headers": {}, // four
  // five
  "oauth": {} // six
}}}"#;
    let toml = "[s.x]\n# one\nurl = 'u' # two\n# three\nh = {} # four\n# five\no = [] # six\n";
    let in_args = "{\"s\": {\"x\": {\"command\": \"npx\", // one\n\"args\": [ // two\n// three\n\
        \"-y\" /* four */]}}} // five six";
    let in_toml_args = "[s.x] # one\ncommand = 'npx' # two\nargs = [ # three\n'-y', # four\n\
        ] # five\n# six\n[s.x.h]\n";
    for (syntax, text) in [
        (Syntax::Jsonc, jsonc),
        (Syntax::Toml, toml),
        (Syntax::Jsonc, in_args),
        (Syntax::Toml, in_toml_args),
    ] {
        let rewritten = set(syntax, text, Some(bridge())).unwrap();
        for comment in ["one", "two", "three", "four", "five", "six"] {
            assert_eq!(rewritten.matches(comment).count(), 1, "{comment} in {rewritten}");
        }
    }
}

#[test]
fn a_file_that_is_in_doubt_is_refused_with_the_cause() {
    let deep = "[".repeat(100_000);
    for (syntax, text, cause) in [
        (Syntax::Json, "{\n// no\n}", "line 2"),
        (Syntax::Jsonc, "{\"a\": 1\n\"b\": 2}", "line"),
        (Syntax::Jsonc, "[]", "object"),
        (Syntax::Jsonc, "{\"s\": []}", "`s`"),
        (Syntax::Jsonc, "{\"s\": {}, \"s\": {}}", "twice"),
        (Syntax::Jsonc, &deep, "line 1"),
        (Syntax::Toml, "a = 1\nb = hunter2", "line 2"),
        (Syntax::Toml, "[[s]]", "`s`"),
        (Syntax::Toml, &format!("a = {deep}"), "line 1"),
    ] {
        let error = set(syntax, text, Some(bridge())).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_result_that_differs_from_what_was_shown_is_refused() {
    let slot = Slot { table: vec!["s".into()], name: "x".into() };
    let as_if_new = [Edit { slot, old: None, new: Some(bridge()) }];
    let result = apply(Syntax::Json, r#"{"s": {"x": {"url": "u"}}}"#, &as_if_new);
    assert!(matches!(result, Err(Error::Unfaithful)), "{result:?}");
}

#[test]
fn half_a_surrogate_pair_is_kept_as_it_was_written() {
    for string in
        [r"\ud83d", r"\uDE00\ud83d\ud83d\uDE00é", r"\\ud83d", r"\\\ud83d\n", "\u{fdd0}b\u{fdd0}m"]
    {
        let text =
            format!("{{\n  \"{string}\": \"{string}\",\n  \"s\": {{\n    \"a\": {{}}\n  }}\n}}");
        let added = set(Syntax::Json, &text, Some(bridge())).unwrap();
        assert_eq!(set(Syntax::Json, &added, None).unwrap(), text);
    }
    let read = parse(Syntax::Json, r#"{"pair": "\ud83d\ude00", "plain": "\\ud83d"}"#).unwrap();
    assert_eq!(Value::from(read), json!({"pair": "😀", "plain": r"\ud83d"}));
}

#[test]
fn toml_outside_the_entry_keeps_its_order_and_spelling() {
    let entry = "\n[s.x]\ncommand = \"b\"\nargs = [\"mcp\", \"u\"]\n";
    for (before, after) in [
        ("tools.web_search=true\nmodel='x'\n# image\ntools.view_image=true\n", ""),
        ("[a]\n[s.y]\nenv.A=1\nk=1\n'env' . B=2\n", "# b\n[ \"a\".b ]\n[[c]]\nk.a=1\n[[c]]\n"),
        ("s.y.k = 1\nz = '''\n[s.x]\n'''\n", "\n[other]\n"),
    ] {
        let text = format!("{before}{after}");
        let added = set(Syntax::Toml, &text, Some(bridge())).unwrap();
        assert_eq!(added, format!("{before}{entry}{after}"));
        assert_eq!(set(Syntax::Toml, &added, None).unwrap(), text);
    }
    let scattered = "s = { a.k = 1, b.k = 1, a.l = 1 }\n";
    assert!(matches!(set(Syntax::Toml, scattered, Some(bridge())), Err(Error::Unfaithful)));
}

#[test]
fn a_toml_entry_of_any_form_is_changed_and_removed_with_its_comments_kept() {
    for (text, removed) in [
        ("[s]\n# one\nx = { url = '#' } # two\ny = {}\n", "[s]\n# one\n# two\ny = {}\n"),
        ("[s]\n# one\nx.url = 'u'\ny = {}\n# two\nx.k = 1\n", "[s]\n# one\ny = {}\n# two\n"),
        ("# one\ns.x.url = 'u' # two\nk = 1\n", "# one\n# two\nk = 1\n"),
        ("# one\n[s.x.env]\nk = 1 # two\n", "# one\n# two\n"),
        ("s = {\n  # one\n  x = { url = 'u' },\n} # two\n", "# one\ns = {\n} # two\n"),
    ] {
        assert_eq!(set(Syntax::Toml, text, None).unwrap(), removed);
        let rewritten = set(Syntax::Toml, text, Some(bridge())).unwrap();
        assert!(rewritten.contains("# one\n") && rewritten.contains("# two\n"), "{rewritten}");
    }
}
