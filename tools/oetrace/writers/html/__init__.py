"""The HTML report. These modules write a document, which scripts/data.js describes and the other scripts show."""
