//! Projects latitude and longitude to metres east and north.

use brink_sim::data::Point;

/// This radius and the eccentricity below define the WGS 84 ellipsoid.
const EQUATORIAL_RADIUS_M: f64 = 6_378_137.0;
const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_14e-3;
/// Within this distance of its origin, the plane shortens no distance by more than 0.1%.
pub const MAX_DISTANCE_M: f64 = 250e3;

/// A place on the Earth, in degrees.
#[derive(Clone, Copy)]
pub struct Geodetic {
    pub latitude: f64,
    pub longitude: f64,
}

impl Geodetic {
    /// Returns its Earth-centred, Earth-fixed (ECEF) coordinates in metres.
    fn to_ecef(self) -> [f64; 3] {
        let (sin_lat, cos_lat) = libm::sincos(self.latitude.to_radians());
        let (sin_lon, cos_lon) = libm::sincos(self.longitude.to_radians());
        let prime_vertical_radius =
            EQUATORIAL_RADIUS_M / (1.0 - ECCENTRICITY_SQUARED * sin_lat * sin_lat).sqrt();
        [cos_lat * cos_lon, cos_lat * sin_lon, (1.0 - ECCENTRICITY_SQUARED) * sin_lat]
            .map(|x| prime_vertical_radius * x)
    }
}

/// The local tangent plane at one place, in ECEF coordinates. It has no seam at 180° or at a pole.
pub struct TangentPlane {
    origin: [f64; 3],
    east: [f64; 3],
    north: [f64; 3],
}

impl TangentPlane {
    pub fn at(origin: Geodetic) -> Self {
        let (sin_lat, cos_lat) = libm::sincos(origin.latitude.to_radians());
        let (sin_lon, cos_lon) = libm::sincos(origin.longitude.to_radians());
        Self {
            origin: origin.to_ecef(),
            east: [-sin_lon, cos_lon, 0.0],
            north: [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
        }
    }

    /// Returns metres east and north, to the millimetre, or `None` beyond [`MAX_DISTANCE_M`].
    pub fn project(&self, place: Geodetic) -> Option<Point> {
        let ecef = place.to_ecef();
        let offset = [0, 1, 2].map(|axis| ecef[axis] - self.origin[axis]);
        let dot_offset = |axis: [f64; 3]| axis.iter().zip(offset).map(|(a, b)| a * b).sum::<f64>();
        // Adding zero turns -0 into 0.
        let point =
            [self.east, self.north].map(|axis| (dot_offset(axis) * 1e3).round() / 1e3 + 0.0);
        (dot_offset(offset).sqrt() <= MAX_DISTANCE_M).then_some(point)
    }
}
