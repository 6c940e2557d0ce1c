//! What an experiment's results say: statistics, figures, tables and the page that holds them.

mod draw;
pub mod interval;
mod options;
mod page;
mod publish;
mod sections;
mod sheet;
pub mod statistics;
mod study;
mod summary;
mod words;

pub use draw::episode::picture_svg;
pub use options::{Options, Spread};
pub use publish::{PAGE, Report, refresh, withdraw, write};
pub use summary::{Summary, seeds_text, summarise};
pub use words::unit_of;
