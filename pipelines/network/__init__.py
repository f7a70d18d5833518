"""What sending and receiving DICOM share. pynetdicom is imported only where it is used, since it is an extra."""
