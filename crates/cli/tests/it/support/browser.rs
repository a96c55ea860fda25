//! The studio's pages and forms, without a real browser.

use super::{Fetched, Project, Served, fetch};

pub const PASSWORD: &str = "correct horse";

impl Project {
    pub fn add_user(&self, name: &str, args: &[&str]) {
        let mut adding = self.spawn("user add", &[&[name], args].concat());
        adding.type_line(PASSWORD);
        adding.finish().exits(0);
    }
}

pub struct Browser {
    origin: String,
    pub cookie: String,
    pub csrf: String,
}

impl Served {
    /// One that has opened the page for signing in.
    pub fn stranger(&self) -> Browser {
        let mut browser =
            Browser { origin: self.origin.clone(), cookie: String::new(), csrf: String::new() };
        browser.take_cookie(&browser.get("/sign-in"));
        browser
    }

    pub fn sign_in(&self, name: &str) -> Browser {
        self.enter("/sign-in", &[("name", name), ("password", PASSWORD)])
    }

    pub fn enter(&self, path: &str, fields: &[(&str, &str)]) -> Browser {
        let mut browser = self.stranger();
        browser.take_cookie(&browser.post(path, fields));
        browser
    }
}

impl Browser {
    fn take_cookie(&mut self, reply: &Fetched) {
        let cookie = reply
            .headers
            .get("set-cookie")
            .unwrap_or_else(|| panic!("{}", reply.text))
            .to_str()
            .unwrap();
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"));
        self.cookie = cookie.split(';').next().unwrap().to_owned();
        let pages = ["/sign-in", "/inbox"].map(|path| self.get(path).text).concat();
        self.csrf = field(&pages, "csrf");
    }

    pub fn get(&self, path: &str) -> Fetched {
        fetch("GET", &format!("{}{path}", self.origin), &[("cookie", &self.cookie)], "")
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Fetched {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("csrf", &self.csrf)
            .extend_pairs(fields)
            .finish();
        fetch("POST", &format!("{}{path}", self.origin), &[("cookie", &self.cookie)], &body)
    }
}

/// The value of the first field of this name.
#[track_caller]
pub fn field(page: &str, name: &str) -> String {
    let (_, rest) = page
        .split_once(&format!("name=\"{name}\" value=\""))
        .unwrap_or_else(|| panic!("no {name} in {page}"));
    rest.split('"').next().unwrap().to_owned()
}
