//! The two service files that are XML. Their tests run on every system.

#[cfg(any(target_os = "macos", test))]
pub(super) fn launch_agent(brokerd: &str) -> String {
    include_str!("../files/oauth-broker.brokerd.plist")
        .replace("/usr/local/bin/brokerd", &escaped(brokerd))
}

#[cfg(any(windows, test))]
pub(super) fn logon_task(brokerd: &str, user: &str) -> String {
    include_str!("../files/oauth-broker.task.xml")
        .replace("USER_SID", user)
        .replace(r"C:\Program Files\oauth-broker\brokerd.exe", &escaped(brokerd))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use roxmltree::{Document, Node, ParsingOptions};

    use super::*;

    const AWKWARD: &str = "/Users/R&D <ü>/bin/brokerd";

    fn named<'a>(xml: &'a Document<'_>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
        xml.descendants().filter(move |node| node.has_tag_name(tag))
    }

    #[test]
    fn the_launch_agent_runs_the_daemon_and_restarts_it_only_after_a_crash() {
        let text = launch_agent(AWKWARD);
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let plist = Document::parse_with_options(&text, options).unwrap();
        let value = |key| {
            let key = named(&plist, "key").find(|node| node.text() == Some(key)).unwrap();
            key.next_sibling_element().unwrap()
        };
        let words = value("ProgramArguments").children().filter(Node::is_element);
        assert_eq!(words.flat_map(|word| word.text()).collect::<Vec<_>>(), [AWKWARD, "--service"]);
        assert_eq!(value("Label").text(), Some("oauth-broker.brokerd"));
        assert_eq!(value("SuccessfulExit").parent(), Some(value("KeepAlive")));
        assert!(value("SuccessfulExit").has_tag_name("false"));
        assert!(value("ExitTimeOut").text().unwrap().parse::<u32>().unwrap() > 250);
    }

    #[test]
    fn the_logon_task_is_one_users_and_has_no_time_limit() {
        let text = logon_task(AWKWARD, "S-1-5-21-1");
        let task = Document::parse(&text).unwrap();
        let texts = |tag| named(&task, tag).flat_map(|node| node.text()).collect::<Vec<_>>();
        assert_eq!(texts("Command"), [format!("\"{AWKWARD}\"")]);
        assert_eq!(texts("UserId"), ["S-1-5-21-1"; 2]);
        assert_eq!(texts("ExecutionTimeLimit"), ["PT0S"]);
    }
}
