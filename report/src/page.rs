//! The page, and the files of each figure and table.

use std::collections::HashSet;

use brink_common::counted;
use brink_experiment::shown_notes;

use crate::sections::{self, Exhibit, ExhibitBody};
use crate::study::Study;
use crate::table::TextTable;
use crate::text::{escape_xml, slug};

/// With this policy the page can load nothing and run nothing, whatever text is in it.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// A file that the page links to.
pub struct Attachment {
    /// Its path in the experiment's folder.
    pub path: String,
    pub bytes: Vec<u8>,
}

/// An exhibit in one file format.
struct Rendering {
    link_text: &'static str,
    extension: &'static str,
    bytes: Vec<u8>,
}

/// The contents of all of a report's files.
pub struct RenderedReport {
    pub page: String,
    pub attachments: Vec<Attachment>,
    /// The path, title and caption of each attachment.
    pub index: TextTable,
    /// The attachments' paths without their extensions, kept so that no two exhibits share one.
    stems: HashSet<String>,
}

impl RenderedReport {
    pub fn new(study: &Study<'_>, warnings: &[String]) -> Self {
        let mut report = Self {
            page: String::new(),
            attachments: vec![],
            index: TextTable::new(["file", "title", "caption"]),
            stems: HashSet::new(),
        };
        let paragraphs = |class: &str, texts: &[String]| -> String {
            texts.iter().map(|text| format!("<p{class}>{}</p>\n", escape_xml(text))).collect()
        };
        let mut links = String::new();
        let mut body = String::new();
        for (section_index, section) in sections::all(study).into_iter().enumerate() {
            let title = escape_xml(&section.title);
            let text = paragraphs("", &section.paragraphs);
            let exhibits: String =
                section.exhibits.into_iter().map(|exhibit| report.add_exhibit(exhibit)).collect();
            links += &format!("<a href=\"#section-{section_index}\">{title}</a>\n");
            body += &format!(
                "<section id=\"section-{section_index}\">\n<h2>{title}</h2>\n{text}\
                 <div class=\"exhibits\">\n{exhibits}</div>\n</section>\n"
            );
        }
        let name = escape_xml(&study.experiment.name);
        let subtitle = format!(
            "Scenario {}, {}, from {}",
            escape_xml(study.experiment.scenario_kind().unwrap_or_default()),
            counted(study.methods.len(), "method"),
            counted(study.surveys.len(), "folder"),
        );
        report.page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{CONTENT_SECURITY_POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\">\n<title>{name}</title>\n<style>\n{}</style>\n\
             </head>\n<body>\n<header>\n<h1>{name}</h1>\n<p>{subtitle}</p>\n</header>\n\
             <nav>\n{links}</nav>\n{}{}{body}<footer><p>{}</p><p>Made by Brink {}.</p></footer>\n\
             </body>\n</html>\n",
            include_str!("page.css"),
            paragraphs(" class=\"warning\"", warnings),
            paragraphs(" class=\"note\"", &shown_notes(study.experiment.notes.iter())),
            escape_xml(&sections::statistics_note(study)),
            env!("CARGO_PKG_VERSION"),
        );
        report
    }

    /// Adds the exhibit's files and returns its part of the page.
    fn add_exhibit(&mut self, exhibit: Exhibit) -> String {
        let Exhibit { name, title, caption, body, data } = exhibit;
        let mut renderings = Vec::new();
        let mut add_rendering = |link_text, extension, bytes: Vec<u8>| {
            renderings.push(Rendering { link_text, extension, bytes });
        };
        let kind = if matches!(body, ExhibitBody::Figure(_)) { "figure" } else { "table" };
        let html = match body {
            ExhibitBody::Figure(canvas) => {
                let svg = canvas.to_svg(&title);
                add_rendering("SVG", "svg", svg.clone().into());
                add_rendering("PDF", "pdf", canvas.to_pdf());
                svg
            }
            ExhibitBody::Table(table) => {
                add_rendering("LaTeX", "tex", table.to_latex().into());
                format!("<div class=\"scroll\">{}</div>\n", table.to_html())
            }
        };
        add_rendering("CSV", "csv", data.to_csv());
        let slug = Some(slug(&name)).filter(|slug| !slug.is_empty()).unwrap_or(kind.to_string());
        let mut stem = format!("{kind}s/{slug}");
        for copy in 2.. {
            if self.stems.insert(stem.clone()) {
                break;
            }
            stem = format!("{kind}s/{slug}-{copy}");
        }
        let mut links = String::new();
        for Rendering { link_text, extension, bytes } in renderings {
            let path = format!("{stem}.{extension}");
            links += &format!(" <a href=\"{path}\">{link_text}</a>");
            self.index.rows.push(vec![path.clone(), title.clone(), caption.clone()]);
            self.attachments.push(Attachment { path, bytes });
        }
        format!(
            "<figure class=\"{kind}\">\n<h3>{}</h3>\n{html}<figcaption>{}{links}</figcaption>\n\
             </figure>\n",
            escape_xml(&title),
            escape_xml(&caption)
        )
    }
}
