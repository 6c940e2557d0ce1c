//! Writes a canvas as a PDF of one page. The glyphs that it uses are embedded, as publishers ask.

use std::collections::BTreeMap;

use pdf_writer::types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Name, Pdf, Rect, Ref, Str};
use subsetter::GlyphRemapper;
use ttf_parser::GlyphId;

use super::font::{self, FACE};
use super::style::{Colour, INK};
use super::{Anchor, BAND_OPACITY, Canvas, Pen, Shape, TEXT_SIZE, Xy, rounded};

const FONT: Name<'static> = Name(b"F");
const TRANSLUCENT: Name<'static> = Name(b"T");
const IDENTITY: SystemInfo<'static> =
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

struct PageWriter {
    content: Content,
    height: f64,
    glyphs: GlyphRemapper,
    /// The character of each glyph in the subset, so that the text can be searched and copied.
    characters: BTreeMap<u16, char>,
}

fn rgb(colour: Colour) -> [f32; 3] {
    [16, 8, 0].map(|shift| rounded(f64::from(colour >> shift & 0xff) / 255.0))
}

impl PageWriter {
    fn path(&mut self, points: &[Xy], fill: Option<Colour>, pen: Option<&Pen>) {
        if let Some([red, green, blue]) = fill.map(rgb) {
            self.content.set_fill_rgb(red, green, blue);
        }
        if let Some(pen) = pen {
            let [red, green, blue] = rgb(pen.colour);
            self.content.set_stroke_rgb(red, green, blue).set_line_width(rounded(pen.width));
            self.content.set_dash_pattern(pen.dashes.iter().copied().map(rounded), 0.0);
        }
        for (index, &[x, y]) in points.iter().enumerate() {
            let step = if index == 0 { Content::move_to } else { Content::line_to };
            step(&mut self.content, rounded(x), rounded(self.height - y));
        }
        match (fill, pen) {
            (Some(_), Some(_)) => self.content.close_fill_nonzero_and_stroke(),
            (Some(_), None) => self.content.fill_nonzero(),
            (None, _) => self.content.stroke(),
        };
    }

    fn text(&mut self, [x, y]: Xy, text: &str, anchor: Anchor, is_vertical: bool) {
        let mut codes = Vec::new();
        let mut width = 0.0;
        for character in text.chars() {
            let glyph = font::glyph(character);
            let code = self.glyphs.remap(glyph.0);
            self.characters.insert(code, if code == 0 { '\u{fffd}' } else { character });
            codes.extend(code.to_be_bytes());
            width += TEXT_SIZE * font::advance_ems(glyph);
        }
        let anchor_offset = match anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => width / 2.0,
            Anchor::End => width,
        };
        let matrix = match is_vertical {
            true => [0.0, 1.0, -1.0, 0.0, x, self.height - y - anchor_offset],
            false => [1.0, 0.0, 0.0, 1.0, x - anchor_offset, self.height - y],
        };
        let [red, green, blue] = rgb(INK);
        self.content.set_fill_rgb(red, green, blue).begin_text().set_font(FONT, TEXT_SIZE as f32);
        self.content.set_text_matrix(matrix.map(rounded)).show(Str(&codes)).end_text();
    }

    /// Writes the font as object `id` and the four after it.
    fn embed_font(&self, pdf: &mut Pdf, id: Ref) {
        let cid = Ref::new(id.get() + 1);
        let descriptor = Ref::new(id.get() + 2);
        let file = Ref::new(id.get() + 3);
        let unicode = Ref::new(id.get() + 4);
        // Different subsets in one paper must have different tags.
        let glyphs: Vec<u64> = self.glyphs.remapped_gids().map(u64::from).collect();
        let hash = brink_common::random::derive_seed(&glyphs).to_le_bytes();
        let tag = hash[..6].iter().map(|byte| b'A' + byte % 26);
        let name: Vec<u8> = tag.chain(*b"+DejaVuSansCondensed").collect();
        let name = Name(&name);

        (pdf.type0_font(id).base_font(name).encoding_predefined(Name(b"Identity-H")))
            .descendant_font(cid)
            .to_unicode(unicode);
        let width = |glyph| rounded(1e3 * font::advance_ems(GlyphId(glyph)));
        (pdf.cid_font(cid).subtype(CidFontType::Type2).base_font(name).system_info(IDENTITY))
            .font_descriptor(descriptor)
            .cid_to_gid_map_predefined(Name(b"Identity"))
            .widths()
            .consecutive(0, self.glyphs.remapped_gids().map(width));
        let size = |units: i16| rounded(1e3 * font::in_ems(units));
        let bounds = FACE.global_bounding_box();
        (pdf.font_descriptor(descriptor).name(name).flags(FontFlags::SYMBOLIC))
            .bbox(Rect::new(
                size(bounds.x_min),
                size(bounds.y_min),
                size(bounds.x_max),
                size(bounds.y_max),
            ))
            .italic_angle(0.0)
            .ascent(size(FACE.ascender()))
            .descent(size(FACE.descender()))
            .cap_height(size(FACE.capital_height().unwrap_or(FACE.ascender())))
            .stem_v(80.0)
            .font_file2(file);
        let subset =
            subsetter::subset(font::file(), 0, &self.glyphs).expect("the font's own glyphs");
        pdf.stream(file, &subset).pair(Name(b"Length1"), subset.len() as i32);
        let mut map = UnicodeCmap::<u16>::new(Name(b"Custom"), IDENTITY);
        self.characters.iter().for_each(|(&code, &character)| map.pair(code, character));
        pdf.cmap(unicode, &map.finish());
    }
}

impl Canvas {
    pub fn to_pdf(&self) -> Vec<u8> {
        let content = Content::new();
        let glyphs = GlyphRemapper::new();
        let mut page =
            PageWriter { content, height: self.height, glyphs, characters: BTreeMap::new() };
        page.content.set_line_join(LineJoinStyle::RoundJoin);
        for shape in &self.shapes {
            match shape {
                Shape::Line(points, pen) => page.path(points, None, Some(pen)),
                Shape::Polygon(points, fill, pen) => page.path(points, Some(*fill), pen.as_ref()),
                Shape::Band(points, fill) => {
                    page.content.save_state().set_parameters(TRANSLUCENT);
                    page.path(points, Some(*fill), None);
                    page.content.restore_state();
                }
                Shape::Text { at, text, anchor, is_vertical } => {
                    page.text(*at, text, *anchor, *is_vertical);
                }
            }
        }
        let catalog = Ref::new(1);
        let page_tree = Ref::new(2);
        let page_id = Ref::new(3);
        let content = Ref::new(4);
        let graphics_state = Ref::new(5);
        let font = Ref::new(6);
        let mut pdf = Pdf::new();
        // pdfTeX warns of a figure in a later version than its own 1.5.
        pdf.set_version(1, 4);
        pdf.catalog(catalog).pages(page_tree);
        pdf.pages(page_tree).kids([page_id]).count(1);
        {
            let mut page_object = pdf.page(page_id);
            let size = Rect::new(0.0, 0.0, rounded(self.width), rounded(self.height));
            let mut resources =
                page_object.parent(page_tree).media_box(size).contents(content).resources();
            resources.fonts().pair(FONT, font);
            resources.ext_g_states().pair(TRANSLUCENT, graphics_state);
        }
        pdf.ext_graphics(graphics_state).non_stroking_alpha(BAND_OPACITY);
        page.embed_font(&mut pdf, font);
        pdf.stream(content, &page.content.finish());
        pdf.finish()
    }
}
