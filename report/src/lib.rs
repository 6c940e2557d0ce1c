//! The report on an experiment: statistics, figures, tables and the page that holds them.

mod draw;
pub mod interval;
mod limits;
mod options;
mod page;
mod publish;
mod sections;
pub mod statistics;
mod study;
mod summary;
mod table;
mod text;

pub use draw::episode::picture_svg;
pub use limits::LimitSummary;
pub use options::{IntervalKind, Options};
pub use publish::{PAGE, Report, refresh, withdraw, write};
pub use summary::{Summary, seeds_text, summarise};
pub use text::unit_of;
