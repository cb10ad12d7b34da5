//! Other tools' files, turned into our own wire types. What cannot be carried over becomes a notice.

pub mod prices;
