// The emulator of Core Graphics. All that matters is whether it has been loaded.
