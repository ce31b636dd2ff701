"""Plain records, and the pure rules of a question's life. Nothing here touches a database, clock or thread."""
