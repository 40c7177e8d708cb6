//! The parts of a `WWW-Authenticate` header, as real servers write it: with commas missing and
//! values unquoted.

pub enum Item<'a> {
    /// A scheme, such as `Bearer`.
    Word(&'a str),
    Parameter(&'a str, String),
}

pub fn items(header: &str) -> impl Iterator<Item = Item<'_>> {
    Items(header)
}

struct Items<'a>(&'a str);

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        self.0 = self.0.trim_start_matches(|c| is_separator(c) || c == '=');
        let name = self.take_until(|c| is_separator(c) || c == '=');
        match self.0.trim_start().strip_prefix('=') {
            _ if name.is_empty() => None,
            None => Some(Item::Word(name)),
            Some(rest) => {
                self.0 = rest.trim_start();
                Some(Item::Parameter(name, self.value()))
            }
        }
    }
}

impl<'a> Items<'a> {
    fn value(&mut self) -> String {
        let mut characters = self.0.chars();
        let Some(quote) = characters.next().filter(|c| ['"', '\''].contains(c)) else {
            return self.take_until(is_separator).to_owned();
        };
        let mut value = String::new();
        while let Some(c) = characters.next().filter(|c| *c != quote) {
            value.extend(if c == '\\' { characters.next() } else { Some(c) });
        }
        self.0 = characters.as_str();
        value
    }

    fn take_until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(ends).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }
}

fn is_separator(c: char) -> bool {
    c == ',' || c == ';' || c.is_whitespace()
}
