//! Checks an image, and brings it within what a provider takes.

use std::io::Cursor;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::text;

/// In base64 this is 5 MB, the least that any provider allows.
const MOST_BYTES: usize = 3_750_000;
/// A small file can claim any number of pixels.
const MOST_DECODED_BYTES: u64 = 400 << 20;
const FORMATS: [ImageFormat; 4] = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
    /// It is a screenshot that the model can act on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_screen: bool,
}

impl Image {
    /// Reads all of it, so that a corrupt one is found out here and not by a provider.
    pub fn checked(bytes: &[u8]) -> Result<Self> {
        decode(bytes).map(|(_, format)| Self::of(bytes, format))
    }

    pub fn from_base64(base64: &str) -> Result<Self> {
        Self::checked(&unpack(base64)?)
    }

    /// One that the owner names.
    pub fn load(path: &Path, limit: u64) -> Result<Self> {
        let missing = || Error::new(format!("{} does not exist", path.display())).hint("Check the path.");
        let bytes = text::read_limited(path, limit, "limits.media_bytes")?.ok_or_else(missing)?;
        Self::checked(&bytes).at("use", path)
    }

    pub fn from_pixels(width: u32, height: u32, rgb: Vec<u8>) -> Result<Self> {
        let pixels = image::RgbImage::from_raw(width, height, rgb).ok_or_else(|| Error::new("pixels are missing"))?;
        encode(&pixels.into(), ImageFormat::Png).map(|bytes| Self::of(&bytes, ImageFormat::Png))
    }

    fn of(bytes: &[u8], format: ImageFormat) -> Self {
        Self { media_type: format.to_mime_type().into(), base64: STANDARD.encode(bytes), is_screen: false }
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        unpack(&self.base64)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// Its width and height.
    pub fn size(&self) -> Result<(u32, u32)> {
        reader(&self.bytes()?)?.0.into_dimensions().map_err(damaged)
    }

    /// As PNG or JPEG, which every server reads, with no side longer than `side`.
    pub fn fitted(&self, side: u32) -> Result<Self> {
        let (bytes, (width, height)) = (self.bytes()?, self.size()?);
        let is_common = ["image/png", "image/jpeg"].contains(&self.media_type.as_str());
        if is_common && width.max(height) <= side && bytes.len() <= MOST_BYTES {
            return Ok(self.clone());
        }
        let (whole, format) = decode(&bytes)?;
        let mut format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
        let mut side = side.min(width.max(height));
        loop {
            let bytes = encode(&whole.thumbnail(side, side), format)?;
            if bytes.len() <= MOST_BYTES {
                return Ok(Self { is_screen: self.is_screen, ..Self::of(&bytes, format) });
            }
            (side, format) = (if format == ImageFormat::Jpeg { side / 2 } else { side }, ImageFormat::Jpeg);
        }
    }

    /// In the format that the file's name promises.
    pub fn saved_as(&self, path: &Path) -> Result<Vec<u8>> {
        let (bytes, wanted) = (self.bytes()?, format_of(path)?);
        if wanted.to_mime_type() == self.media_type { Ok(bytes) } else { encode(&decode(&bytes)?.0, wanted) }
    }

    /// OCR misses letters as small as a screen's.
    pub fn enlarged(&self, times: u32) -> Result<Vec<u8>> {
        let grey = DynamicImage::from(decode(&self.bytes()?)?.0.into_luma8());
        let (width, height) = (grey.width() * times, grey.height() * times);
        encode(&grey.resize_exact(width, height, image::imageops::FilterType::Triangle), ImageFormat::Png)
    }
}

pub fn format_of(path: &Path) -> Result<ImageFormat> {
    ImageFormat::from_path(path).ok().filter(|format| FORMATS.contains(format)).ok_or_else(|| {
        Error::new(format!("{} is not the name of an image", path.display())).hint("End it with .png or .jpg.")
    })
}

fn unpack(base64: &str) -> Result<Vec<u8>> {
    STANDARD.decode(base64).map_err(|_| Error::new("the image is not valid base64").hint("Send it again."))
}

fn reader(bytes: &[u8]) -> Result<(ImageReader<Cursor<&[u8]>>, ImageFormat)> {
    let format = image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format));
    let unknown = || Error::new("it is not a PNG, JPEG, GIF or WebP image").hint("Convert it to one of those.");
    format.map(|format| (ImageReader::with_format(Cursor::new(bytes), format), format)).ok_or_else(unknown)
}

/// Upright, as a viewer would show it.
fn decode(bytes: &[u8]) -> Result<(DynamicImage, ImageFormat)> {
    let (reader, format) = reader(bytes)?;
    let (mut decoder, mut limits) = (reader.into_decoder().map_err(damaged)?, Limits::default());
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    limits.reserve(decoder.total_bytes()).map_err(damaged)?;
    let orientation = decoder.orientation().ok();
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    orientation.into_iter().for_each(|orientation| image.apply_orientation(orientation));
    if image.width() == 0 || image.height() == 0 {
        return Err(Error::new("the image is empty").hint("Save it again."));
    }
    Ok((image, format))
}

fn encode(image: &DynamicImage, format: ImageFormat) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    match format {
        ImageFormat::Png => image.write_to(&mut bytes, format),
        ImageFormat::Jpeg => image.to_rgb8().write_to(&mut bytes, format),
        _ => image.to_rgba8().write_to(&mut bytes, format),
    }
    .map_err(damaged)?;
    Ok(bytes.into_inner())
}

fn damaged(cause: ImageError) -> Error {
    match cause {
        ImageError::Limits(_) => Error::new("the image has too many pixels").hint("Scale it down first."),
        _ => Error::new(format!("the image is corrupt: {}", text::summary(&cause.to_string(), 200)))
            .hint("Save it again."),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn grey(width: u32, height: u32) -> Image {
        Image::from_pixels(width, height, vec![128; (width * height * 3) as usize]).unwrap()
    }

    #[test]
    fn only_what_is_too_large_or_uncommon_is_changed() {
        assert_eq!(grey(40, 20).fitted(40).unwrap().base64, grey(40, 20).base64);
        assert_eq!(grey(40, 20).fitted(10).unwrap().size().unwrap(), (10, 5));
        assert_eq!(grey(400, 1).fitted(10).unwrap().size().unwrap(), (10, 1));
        let webp = Image::checked(&grey(8, 4).saved_as("a.webp".as_ref()).unwrap()).unwrap();
        let fitted = webp.fitted(40).unwrap();
        assert_eq!(
            (&*webp.media_type, &*fitted.media_type, fitted.size().unwrap()),
            ("image/webp", "image/png", (8, 4))
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_file_is_refused_or_can_be_sent(name in "a\\.(png|jpg|gif|webp)", place: usize, byte: u8) {
            let mut bytes = grey(9, 7).saved_as(name.as_ref()).unwrap();
            let place = place % bytes.len();
            bytes[place] = byte;
            if let Some(image) = Image::checked(&bytes).ok().filter(|it| it.size().is_ok_and(|(w, h)| w * h < 9999)) {
                let (width, height) = image.fitted(4).unwrap().size().unwrap();
                prop_assert!(width.max(height) <= 4);
            }
        }
    }
}
