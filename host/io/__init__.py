"""Readers and writers of tables, SOM_PAK files, audio corpora, run files and exports."""
