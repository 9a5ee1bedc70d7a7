word = shared
