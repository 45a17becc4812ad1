download: false  # Fetch the official files into `path`, or into the user's cache.
url: null  # A mirror to fetch them from.
