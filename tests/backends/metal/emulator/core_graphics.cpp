// The stand-in for Core Graphics. All that matters is whether it has been loaded.
