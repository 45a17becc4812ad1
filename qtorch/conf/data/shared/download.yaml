download: false  # Fetch the official files into `path`, or into the user's cache.
url: null  # An http or https mirror to fetch them from.
