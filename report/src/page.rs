//! The page, and the files of each figure and table.

use std::collections::HashSet;

use brink_common::counted;
use brink_experiment::shown_notes;

use crate::sections;
use crate::sections::{Body, Exhibit};
use crate::sheet::Sheet;
use crate::study::Study;
use crate::words::{markup, slug};

/// The page can load nothing and run nothing, whatever text is in it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub struct Files {
    pub page: String,
    /// By path in the experiment's folder.
    pub others: Vec<(String, Vec<u8>)>,
    /// A row for each of `others`: its path, title and caption.
    pub index: Sheet,
    stems: HashSet<String>,
}

impl Files {
    pub fn new(study: &Study<'_>, warnings: &[String]) -> Self {
        let index = Sheet::new(["file", "title", "caption"]);
        let mut files = Self { page: String::new(), others: vec![], index, stems: HashSet::new() };
        let paragraphs = |class: &str, texts: &[String]| -> String {
            texts.iter().map(|text| format!("<p{class}>{}</p>\n", markup(text))).collect()
        };
        let (mut links, mut body) = (String::new(), String::new());
        for (place, section) in sections::all(study).into_iter().enumerate() {
            let (title, text) = (markup(&section.title), paragraphs("", &section.paragraphs));
            let exhibits: String = section.exhibits.into_iter().map(|e| files.add(e)).collect();
            links += &format!("<a href=\"#section-{place}\">{title}</a>\n");
            body += &format!(
                "<section id=\"section-{place}\">\n<h2>{title}</h2>\n{text}\
                 <div class=\"exhibits\">\n{exhibits}</div>\n</section>\n"
            );
        }
        let name = markup(&study.experiment.name);
        let about = format!(
            "Scenario {}, {}, from {}",
            markup(study.experiment.scenario_kind().unwrap_or_default()),
            counted(study.methods.len(), "method"),
            counted(study.surveys.len(), "folder"),
        );
        files.page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\">\n<title>{name}</title>\n<style>\n{}</style>\n\
             </head>\n<body>\n<header>\n<h1>{name}</h1>\n<p>{about}</p>\n</header>\n\
             <nav>\n{links}</nav>\n{}{}{body}<footer><p>{}</p><p>Made by Brink {}.</p></footer>\n\
             </body>\n</html>\n",
            include_str!("page.css"),
            paragraphs(" class=\"warning\"", warnings),
            paragraphs(" class=\"note\"", &shown_notes(study.experiment.notes.iter())),
            markup(&sections::method_note(study)),
            env!("CARGO_PKG_VERSION"),
        );
        files
    }

    /// Adds the exhibit's files and returns its part of the page.
    fn add(&mut self, Exhibit { name, title, caption, body, data }: Exhibit) -> String {
        let (kind, shown, mut forms) = match body {
            Body::Figure(canvas) => {
                let svg = canvas.to_svg(&title);
                let forms =
                    vec![("SVG", "svg", svg.clone().into()), ("PDF", "pdf", canvas.to_pdf())];
                ("figure", svg, forms)
            }
            Body::Table(sheet) => {
                let html = format!("<div class=\"scroll\">{}</div>\n", sheet.to_html());
                ("table", html, vec![("LaTeX", "tex", sheet.to_latex().into())])
            }
        };
        forms.push(("CSV", "csv", data.to_csv()));
        let slug = Some(slug(&name)).filter(|slug| !slug.is_empty()).unwrap_or(kind.to_string());
        let mut stem = format!("{kind}s/{slug}");
        for copy in 2.. {
            if self.stems.insert(stem.clone()) {
                break;
            }
            stem = format!("{kind}s/{slug}-{copy}");
        }
        let mut links = String::new();
        for (label, extension, bytes) in forms {
            let path = format!("{stem}.{extension}");
            links += &format!(" <a href=\"{path}\">{label}</a>");
            self.index.rows.push(vec![path.clone(), title.clone(), caption.clone()]);
            self.others.push((path, bytes));
        }
        format!(
            "<figure class=\"{kind}\">\n<h3>{}</h3>\n{shown}<figcaption>{}{links}</figcaption>\n\
             </figure>\n",
            markup(&title),
            markup(&caption)
        )
    }
}
