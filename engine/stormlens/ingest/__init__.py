"""The jobs that bring NOAA's files into stores."""
